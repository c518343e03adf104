"""Places each event in its visitor's session, with a module for each rule."""
