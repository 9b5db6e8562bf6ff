package views

import (
	"io"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// gauge charges for an object as its bytes come, so that many readers cannot all take in a large one
// before the first is refused. It must be closed.
type gauge struct {
	from io.Reader
	open func() *fair.Tab
	// cost is the charge for each byte.
	cost int64

	tab     *fair.Tab
	pending int
	refusal error
}

func (g *gauge) Read(buffer []byte) (int, error) {
	if g.refusal != nil {
		return 0, g.refusal
	}
	n, err := g.from.Read(buffer)
	if n == 0 {
		return 0, err
	}
	if g.pending += n; g.reach(g.pending) != nil {
		return 0, g.refusal
	}
	return n, err
}

func (g *gauge) reach(size int) error {
	if g.tab == nil {
		g.tab = g.open()
	}
	g.refusal = g.tab.Reach(int64(size) * g.cost)
	return g.refusal
}

// parsed marks the end of an item. The next will use its buffer, so the largest stays charged.
func (g *gauge) parsed(item wire.Item) error {
	g.pending = 0
	return g.reach(item.Size())
}

// handOver returns the charge for an item that lives on.
func (g *gauge) handOver() *fair.Tab {
	charge := g.tab
	g.tab = nil
	return charge
}

func (g *gauge) close() { g.tab.Close() }
