"""Teaching the counter named kinds from labelled pictures. `teach` is the way in."""
