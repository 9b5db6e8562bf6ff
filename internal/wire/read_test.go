package wire

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// After a large event the decoder is replaced, and what it had read ahead must not be lost.
func TestEventsOfMixedSizesAllArrive(t *testing.T) {
	var stream strings.Builder
	var sent, got []int
	for _, size := range []int{1, 20 * largeItem, 2, largeItem, largeItem, 3, 2 * largeItem} {
		object := fmt.Sprintf(`{"data":%q}`, strings.Repeat("x", size))
		fmt.Fprintf(&stream, `{"type":"ADDED","object":%s}`+"\n", object)
		sent = append(sent, len(object))
	}
	err := ReadEvents(strings.NewReader(stream.String()), JSON, func(event Event) error {
		got = append(got, event.Size())
		return nil
	})
	if !errors.Is(err, io.EOF) || !slices.Equal(got, sent) {
		t.Errorf("got %v, not %v: %v", got, sent, err)
	}
}
