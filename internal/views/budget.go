package views

import (
	"io"

	"github.com/tenantgate/tenantgate/internal/fair"
)

// Budget says whom a read's bytes count against.
type Budget struct {
	Account fair.Account
	// Lists counts whole lists, and Objects the single objects that are in memory to be tested or sent.
	Lists, Objects *fair.Ledger
}

func (b Budget) openObjects() *fair.Tab { return b.Objects.Open(b.Account) }

// gauge charges for an object as its bytes come, so that many readers cannot all take in a large one
// before the first is refused. It must be closed.
type gauge struct {
	from io.Reader
	open func() *fair.Tab

	tab     *fair.Tab
	pending int64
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
	if g.pending += int64(n); g.tab == nil {
		g.tab = g.open()
	}
	if g.refusal = g.tab.Reach(g.pending); g.refusal != nil {
		return 0, g.refusal
	}
	return n, err
}

// reuse marks the end of an object whose buffer the next will use, so that the largest stays charged.
func (g *gauge) reuse() { g.pending = 0 }

// handOver marks the end of an object that lives on, and returns its charge.
func (g *gauge) handOver() *fair.Tab {
	charge := g.tab
	g.tab, g.pending = nil, 0
	return charge
}

func (g *gauge) close() { g.tab.Close() }
