"""From a picture to proposals: objects that may be there, with their masks and looks. `counter` decides on them."""
