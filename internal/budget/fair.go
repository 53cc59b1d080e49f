package budget

// Fair reports whether one holder may have held of something that many share, when
// all of them have total of its limit. It may have up to three times what is left
// free: three quarters when alone, and never so much that the next finds nothing.
func Fair(held, total, limit int) bool { return held <= 3*(limit-total) }
