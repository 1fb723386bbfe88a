"""The services that keep states: real servers where they can be installed, and stand-ins for the rest."""
