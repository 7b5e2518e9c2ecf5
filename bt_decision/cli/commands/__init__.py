"""Each module here adds its commands to the app. None imports anything heavy until it is run."""
