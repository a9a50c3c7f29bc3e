"""What people can do. The command line, `Client` and the web page all call these functions."""
