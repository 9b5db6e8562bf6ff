package filters

import (
	"errors"
	"io"
	"sync"

	"github.com/tenantgate/tenantgate/internal/recheck"
)

// gate repeats the check of a stream on a schedule. Once the check has failed, the gate stays shut.
type gate struct {
	check func() error

	mu       sync.Mutex
	schedule *recheck.Schedule
	err      error
}

// pass returns when no check is due, or with the error of the check that failed.
func (g *gate) pass() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil && g.schedule.StartCheckIfDue() {
		g.err = g.check()
	}
	return g.err
}

// gated is the API server's side of a stream, whose bytes must pass a gate. An upgraded stream can be written to as
// well.
type gated struct {
	io.ReadCloser
	gate *gate
}

func (g gated) Read(buffer []byte) (int, error) {
	n, err := g.ReadCloser.Read(buffer)
	if n > 0 {
		if err := g.gate.pass(); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (g gated) Write(data []byte) (int, error) {
	if writer, ok := g.ReadCloser.(io.Writer); ok {
		return writer.Write(data)
	}
	return 0, errors.ErrUnsupported
}

func (g gated) CloseWrite() error {
	if closer, ok := g.ReadCloser.(interface{ CloseWrite() error }); ok {
		return closer.CloseWrite()
	}
	return errors.ErrUnsupported
}
