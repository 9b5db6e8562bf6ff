package codec

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
)

const (
	// SpoolMemory is how much of a list stays in memory.
	SpoolMemory = 256 << 10
	// headroom lets a list's head go in front of its items without a copy, so that both leave in one write.
	headroom = 4 << 10
)

var spoolBuffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// spool holds bytes in memory up to a bound, and past it in a temporary file. The file has no name and is
// encrypted with a key that is never stored, since the items may be Secrets.
type spool struct {
	size   int
	memory *bytes.Buffer
	file   *os.File
	key    cipher.Block
	sealer io.Writer
}

func (s *spool) Write(data []byte) (int, error) {
	s.size += len(data)
	s.open()
	for piece := range slices.Chunk(data, SpoolMemory/4) {
		if s.memory.Len()+len(piece) > SpoolMemory {
			if err := s.spill(); err != nil {
				return 0, err
			}
		}
		s.memory.Write(piece)
	}
	return len(data), nil
}

func (s *spool) open() {
	if s.memory == nil {
		s.memory, _ = spoolBuffers.Get().(*bytes.Buffer)
		s.memory.Reset()
		s.memory.Write(make([]byte, headroom))
	}
}

func (s *spool) keystream() cipher.Stream { return cipher.NewCTR(s.key, make([]byte, aes.BlockSize)) }

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tenantgate-list-"); err != nil {
			return err
		}
		secret := make([]byte, 32)
		_, _ = rand.Read(secret)
		s.key, err = aes.NewCipher(secret)
		if err = errors.Join(err, os.Remove(s.file.Name())); err != nil {
			return err
		}
		s.sealer = cipher.StreamWriter{S: s.keystream(), W: s.file}
	}
	_, err = s.sealer.Write(s.memory.Bytes()[headroom:])
	s.memory.Truncate(headroom)
	return err
}

func (s *spool) send(w io.Writer, before, after []byte) error {
	s.open()
	s.memory.Write(after)
	rest := s.memory.Bytes()
	if s.file == nil && len(before) <= headroom {
		rest = rest[headroom-len(before):]
		copy(rest, before)
		_, err := w.Write(rest)
		return err
	}
	parts := []io.Reader{bytes.NewReader(before)}
	if s.file != nil {
		parts = append(parts, cipher.StreamReader{S: s.keystream(), R: io.NewSectionReader(s.file, 0, int64(s.size))})
	}
	_, err := io.Copy(w, io.MultiReader(append(parts, bytes.NewReader(rest[headroom:]))...))
	return err
}

func (s *spool) close() {
	if s.memory != nil {
		spoolBuffers.Put(s.memory)
	}
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = spool{}
}
