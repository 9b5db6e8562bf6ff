package codec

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

// A row is validated by its object and an item by itself, so neither may pass for the other.
func TestOnlyATableHasRowsAndItHasNoItems(t *testing.T) {
	const (
		table, plain = `"kind":"Table","apiVersion":"meta.k8s.io/v1"`, `"kind":"TableList","apiVersion":"example.com/v1"`
		rows, items  = `"rows":[{"object":{"metadata":{"name":"c"}}}]`, `"items":[{"metadata":{"name":"c"}}]`
	)
	for _, list := range []struct {
		members []string
		read    bool
	}{
		{[]string{table, rows}, true},
		{[]string{table, `"items":null`, rows}, true},
		{[]string{plain, items}, true},
		{[]string{items, plain}, true},
		{[]string{plain, rows}, false},
		{[]string{table, items}, false},
		{[]string{items, table}, false},
		{[]string{rows, table}, false},
		{[]string{table, rows, plain}, false},
		{[]string{items, table, rows}, false},
		{[]string{plain, `"items":[{` + table + `,"metadata":{"name":"c"}}]`}, false},
	} {
		var names []string
		_, err := ReadList(strings.NewReader("{"+strings.Join(list.members, ",")+"}"), JSON, func(_ Shape, item Item) error {
			names = append(names, item.Name)
			return nil
		})
		if list.read && (err != nil || !slices.Equal(names, []string{"c"})) || !list.read && !errors.Is(err, errShape) {
			t.Errorf("%s gave %v: %v", list.members, names, err)
		}
	}
}
