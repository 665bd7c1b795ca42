package command

import (
	"context"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// LogLine is the one line of a command's failure. It never has the arguments. The zero value is no line.
type LogLine struct {
	Level       slog.Level
	Text, Error string
	More        []slog.Attr
}

// Write logs the line about msg, which is of the queue topic.
func (l LogLine) Write(ctx context.Context, logger *slog.Logger, topic string, msg *message.Message) {
	if l.Text == "" || !logger.Enabled(ctx, l.Level) {
		return
	}
	logger.LogAttrs(ctx, l.Level, l.Text, append([]slog.Attr{
		slog.String("command", wire.Cut(msg.Metadata[wire.Command], wire.MaxID)),
		slog.String("id", wire.Cut(msg.UUID, wire.MaxID)),
		slog.Int("attempt", max(1, wire.Count(msg.Metadata, wire.Attempt)-wire.Count(msg.Metadata, wire.Snoozes))),
		slog.String("error", wire.Cut(redact.Text(l.Error), wire.MaxError)),
		slog.String("queue", topic),
	}, l.More...)...)
}
