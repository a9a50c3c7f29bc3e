"""What people touch: the command line, the one-machine launcher, the web page and the demo."""
