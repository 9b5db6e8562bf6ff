package filters

import "net/http"

// heldWriter discards an answer once it is held.
type heldWriter struct {
	http.ResponseWriter
	held bool
}

func (w *heldWriter) WriteHeader(code int) {
	if !w.held {
		w.ResponseWriter.WriteHeader(code)
	}
}

func (w *heldWriter) Write(data []byte) (int, error) {
	if w.held {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}
func (w *heldWriter) FlushError() error {
	if w.held {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *heldWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
