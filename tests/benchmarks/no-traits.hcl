# Makes nigari treat every provider as it treats one that it does not know.
built_in = false
