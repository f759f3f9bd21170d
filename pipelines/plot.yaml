# The defaults of `stablerep plot`. It takes each figure's problem from the saved artifacts.
formats: [png, pdf]
dpi: 150
width: 6.75     # inches, from 3 to 20. One column of an ICML paper is 3.25
titles: true    # false leaves out what a caption would say
show: []        # the entrants of the figure survey-data; none means the best five
labels: {}      # display names of methods, as in {"mine.py:basis": Ours}
