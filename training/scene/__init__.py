"""A fitted picture: prototypes and their instances, rendered, edited and stored."""
