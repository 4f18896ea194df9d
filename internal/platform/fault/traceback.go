package fault

import "strings"

// margin begins each line of a traceback. As part of the text, it is kept by an
// error that is stored, or sent to another process.
const margin = "\n  | "

// WithTraceback returns a message that ends in a traceback, which may be empty.
func WithTraceback(message, traceback string) string {
	traceback = strings.TrimRight(traceback, "\r\n")
	if traceback == "" {
		return message
	}
	return message + margin + strings.ReplaceAll(traceback, "\n", margin)
}

// SplitTraceback undoes [WithTraceback], also for a message that has been wrapped since.
func SplitTraceback(text string) (message string, traceback []string) {
	parts := strings.Split(text, margin)
	return parts[0], parts[1:]
}
