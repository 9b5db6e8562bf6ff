package main

import (
	"context"
	"log/slog"
)

// libraryLog keeps the Kubernetes libraries' errors. At debug level they would log request bodies, tokens included.
type libraryLog struct{ slog.Handler }

func (h libraryLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

// Handle drops the line with which RequestInfoFactory would log a caller's whole query.
func (h libraryLog) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == "Couldn't parse request" {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h libraryLog) WithAttrs(attributes []slog.Attr) slog.Handler {
	return libraryLog{h.Handler.WithAttrs(attributes)}
}

func (h libraryLog) WithGroup(name string) slog.Handler {
	return libraryLog{h.Handler.WithGroup(name)}
}
