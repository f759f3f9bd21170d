problem: {source: map.txt}
formats: [png]
dpi: 30
