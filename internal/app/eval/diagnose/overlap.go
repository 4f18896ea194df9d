package diagnose

// Overlap counts the words that carry meaning and that both texts have.
func Overlap(a, b string) int { return shared(content(a), content(b)) }
