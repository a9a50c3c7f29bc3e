-- The tests create and drop users.
ALTER SESSION SET CONTAINER = FREEPDB1;
GRANT DBA TO tester;
