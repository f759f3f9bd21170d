# The defaults of `stablerep plot`. It takes each figure's problem from the saved artifacts.
formats: [png, pdf]
dpi: 150
