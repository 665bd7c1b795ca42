package guard

import (
	"context"
	"log/slog"
)

// Logger returns a logger that drops a line at which logger's handler panics.
func Logger(logger *slog.Logger) *slog.Logger {
	if _, guarded := logger.Handler().(handler); guarded {
		return logger
	}
	return slog.New(handler{logger.Handler()})
}

type handler struct{ slog.Handler }

func (h handler) Enabled(ctx context.Context, level slog.Level) (enabled bool) {
	_ = Call(func() error {
		enabled = h.Handler.Enabled(ctx, level)
		return nil
	})
	return enabled
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	return Isolate(func() error { return h.Handler.Handle(ctx, record) })
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.derive(func() slog.Handler { return h.Handler.WithAttrs(attrs) })
}

func (h handler) WithGroup(name string) slog.Handler {
	return h.derive(func() slog.Handler { return h.Handler.WithGroup(name) })
}

func (h handler) derive(with func() slog.Handler) slog.Handler {
	_ = Call(func() error {
		h.Handler = with()
		return nil
	})
	return h
}
