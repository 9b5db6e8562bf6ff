package views

import (
	"io"

	"github.com/tenantgate/tenantgate/internal/fair"
)

// largeIntakes is how many large events are read from the API server at a time.
const largeIntakes = 16

// intake makes a feed wait its turn to read a large event, so that thousands cannot all hold one. Charging for it
// would not do: the event may be another tenant's, and a refusal would tell of it.
type intake struct {
	from  io.Reader
	turns chan struct{}

	pending int
	hasTurn bool
}

func (in *intake) Read(buffer []byte) (int, error) {
	if in.pending > fair.Unjudged && !in.hasTurn {
		in.turns <- struct{}{}
		in.hasTurn = true
	}
	n, err := in.from.Read(buffer)
	in.pending += n
	return n, err
}

// done marks the end of an event, or of the stream.
func (in *intake) done() {
	if in.hasTurn {
		<-in.turns
	}
	in.pending, in.hasTurn = 0, false
}
