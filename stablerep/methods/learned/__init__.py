"""Features learned by gradient descent on a two-layer linear network (Appendix C.4)."""
