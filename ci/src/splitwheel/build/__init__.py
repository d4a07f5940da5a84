"""`splitwheel build`: from a checkout to repaired pairs of wheels."""
