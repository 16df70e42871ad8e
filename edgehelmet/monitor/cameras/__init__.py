"""Getting frames from cameras and files, each in a process of its own."""
