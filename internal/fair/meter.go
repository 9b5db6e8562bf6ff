package fair

import "io"

const (
	// DecodedCost is the memory that a byte of an object may take once it is decoded, copied and encoded again.
	DecodedCost = 32
	// Unjudged is how much of an object is read free of charge while it may be hidden from the caller,
	// since a refusal would tell them that it exists.
	Unjudged = 64 << 10
)

// Meter charges for an object as its bytes come, so that many readers cannot all take in a large one
// before the first is refused.
type Meter struct {
	From io.Reader
	Tab  *Tab
	// PerByte is the charge for each byte of an object after its first Free.
	PerByte, Free int64
	// Refusal is set once the tab has refused.
	Refusal error

	read, charged int64
}

func (m *Meter) Read(buffer []byte) (int, error) {
	n, err := m.From.Read(buffer)
	if m.read += int64(n); m.Cover((m.read-m.Free)*m.PerByte) != nil {
		return 0, m.Refusal
	}
	return n, err
}

// Next marks the end of an object. The next will use its buffer, so the largest stays charged.
func (m *Meter) Next() { m.read = 0 }

// Cover raises the charge to at least an amount.
func (m *Meter) Cover(amount int64) error {
	if amount > m.charged && m.Refusal == nil {
		m.Refusal, m.charged = m.Tab.Take(amount-m.charged), amount
	}
	return m.Refusal
}
