package env

// Chunk returns the text of the chunk with that index, from 0.
func (t *Task) Chunk(index int) string { return t.chunks[index] }
