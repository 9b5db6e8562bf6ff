package views

import (
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/tenantgate/tenantgate/internal/wire"
)

const (
	// gzipThreshold is the API server's.
	gzipThreshold = 128 << 10
	// compressors is how many of a user's lists are compressed at a time. Each takes a megabyte until its client has read it.
	compressors = 8
)

var gzipWriters = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return writer
}}

func setContent(header http.Header, encoding wire.Encoding, size int) {
	header.Set("Content-Type", string(encoding))
	header.Set("Content-Length", strconv.Itoa(size))
	header.Set("Cache-Control", "no-cache, private")
}

// sendList writes a body of at least some size.
func (rd *read) sendList(w http.ResponseWriter, r *http.Request, size int, body func(io.Writer) error) {
	var err error
	compressor := rd.compressing.Open(rd.Budget.Account)
	defer compressor.Close()
	if size > gzipThreshold && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") && compressor.Take(1) == nil {
		err = sendCompressed(w, body)
	} else {
		err = body(w)
	}
	if err != nil {
		// The status has gone out. Breaking the connection is the only way left to say that this is not all.
		panic(http.ErrAbortHandler)
	}
}

func sendCompressed(w http.ResponseWriter, body func(io.Writer) error) error {
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Encoding", "gzip")
	w.Header().Add("Vary", "Accept-Encoding")
	writer, _ := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(writer)
	writer.Reset(w)
	if err := body(writer); err != nil {
		return err
	}
	return writer.Close()
}
