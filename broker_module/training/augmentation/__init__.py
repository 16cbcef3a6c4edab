"""What a broker might have seen of an object: its light curve under other observing conditions.

Each set was observed in one way. Only supernovae have limits in bulk, only TDEs years of forced
flux, and only simulations Rubin's depth. Left so, those accidents would give away the class. So
each object is shown many times over, and how it is shown is drawn alike for every class: fainter,
reddened, at the other survey's depth, with limits, forced fluxes or neither, thinned, found late,
or with a gap over its peak; with or without its surroundings and a redshift. What few real objects
show is made up, on the nights of real ones.
"""
