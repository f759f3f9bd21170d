formats: [png]
dpi: 30
