"""What the application's command line has asked for."""

accelerate = True
channels = 4
