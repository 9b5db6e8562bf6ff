package fair

import (
	"io"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAMeterChargesForTheLargestObjectPastWhatIsFree(t *testing.T) {
	ledger := NewLedger(1000, 1, "bytes")
	read := func(objects int, size int64) (*Meter, error) {
		m := &Meter{From: strings.NewReader(strings.Repeat("x", 10_000)), Tab: ledger.Open(Account{Name: "ann"}), PerByte: 2, Free: 100}
		for range objects {
			if _, err := io.Copy(io.Discard, io.LimitReader(m, size)); err != nil {
				return m, err
			}
			m.Next()
		}
		return m, nil
	}
	first, err := read(10, 600)
	if err != nil {
		t.Errorf("ten that each take all: %v", err)
	}
	if _, err := read(10, 100); err != nil {
		t.Errorf("free ones beside them: %v", err)
	}
	if _, err := read(1, 101); !apierrors.IsTooManyRequests(err) {
		t.Errorf("a larger one: %v", err)
	}
	first.Tab.Close()
	if _, err := read(1, 101); err != nil {
		t.Errorf("the same afterwards: %v", err)
	}
}
