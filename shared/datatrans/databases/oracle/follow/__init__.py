"""The DDL with which an Oracle target follows the source's migrations. It commits at once, ahead of the load."""
