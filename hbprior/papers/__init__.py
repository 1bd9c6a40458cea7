"""Marx et al. (2005) and Raina, Ng and Koller (2006)."""
