"""Pictures of the people whom a detector served worst."""
