package fair

import (
	"math"
	"time"
)

// habitMemory is about how far back a habit looks.
const habitMemory = 10 * time.Second

// habit is how many requests to the API server a second a line has lately caused within its share. The line
// is paced at twice that where the Rate is lower, or a steady client would never recover from a hiccup.
type habit struct {
	rate float64
	at   time.Time
}

func (h habit) perSecond() float64 {
	return h.rate * math.Exp(-time.Since(h.at).Seconds()/habitMemory.Seconds())
}

func (h habit) with(requests float64) habit {
	return habit{h.perSecond() + requests/habitMemory.Seconds(), time.Now()}
}
