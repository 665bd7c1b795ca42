package backendtest

import "log/slog"

// LogLines returns a logger, and the lines that it writes. Past 1,000 unread lines it drops them.
func LogLines() (*slog.Logger, <-chan string) {
	lines := make(lineWriter, 1000)
	return slog.New(slog.NewTextHandler(lines, nil)), lines
}

type lineWriter chan string

func (w lineWriter) Write(p []byte) (int, error) {
	select {
	case w <- string(p):
	default:
	}
	return len(p), nil
}
