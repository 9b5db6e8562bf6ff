package wire

import (
	"net/url"
	"strings"
	"testing"
)

func TestAnItemCostsMoreThanItsYAML(t *testing.T) {
	format, _ := Negotiate(string(YAML), url.Values{}, false)
	for _, depth := range []int{1, 30, 500} {
		for _, leaf := range []string{"[0" + strings.Repeat(",0", 5000) + "]", `"` + strings.Repeat("a ", 5000) + `a"`} {
			shape, item, _ := ReadObject([]byte(strings.Repeat(`{"a":`, depth)+leaf+strings.Repeat("}", depth)), JSON)
			text, err := format.Object(shape, item)
			// The buffer that it is written to doubles.
			if cost := format.Cost(shape, item); err != nil || cost < 2*int64(len(text)) || len(text) < len(leaf)/2 {
				t.Errorf("at a depth of %d, %d bytes cost %d: %v", depth, len(text), cost, err)
			}
		}
	}
}
