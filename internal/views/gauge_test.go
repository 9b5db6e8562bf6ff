package views

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/wire"
)

func tabOf(bytes int64) *fair.Tab {
	return fair.NewLedger(bytes, 1, "bytes").Open(fair.Account{Name: "ann"})
}

func TestAGaugeChargesForTheLargestItemNotTheSum(t *testing.T) {
	memory := tabOf(1 << 20)
	list := func(items, size int) (*gauge, error) {
		item := `{"data":"` + strings.Repeat("x", size) + `"},`
		body := &gauge{from: strings.NewReader(`{"kind":"List","items":[` + strings.Repeat(item, items) + `{}]}`), open: memory.Another, cost: 1}
		_, err := wire.ReadList(body, wire.JSON, func(_ wire.Shape, item wire.Item) error { return body.parsed(item) })
		return body, err
	}
	small, err := list(1000, 4000)
	if small.close(); err != nil {
		t.Errorf("many small items: %v", err)
	}
	first, err := list(1, 600_000)
	if err != nil {
		t.Errorf("a large one: %v", err)
	}
	second, err := list(1, 600_000)
	if !apierrors.IsTooManyRequests(err) {
		t.Errorf("another beside it: %v", err)
	}
	first.close()
	second.close()
	if _, err := list(1, 600_000); err != nil {
		t.Errorf("another after it: %v", err)
	}
}
