package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

func TestLargeListsAndGzip(t *testing.T) {
	w := newWorld(t)
	for i := range 6 {
		w.apply(fmt.Sprintf(`{kind: ConfigMap, metadata: {namespace: "@a-%d", name: c%d, labels: {of: "@a"}}, data: {d: %s}}`, 1+i%2, i, strings.Repeat("x", 600_000)))
	}
	for _, node := range []string{annsNode, nodes + "/@n-b"} {
		w.admin.patch(node, `{metadata: {annotations: {d: `+strings.Repeat("x", 100_000)+`}}}`).succeeds()
	}
	w.admin.label(nodes+"/@n-b", `pool: "@a"`).succeeds()
	w.node("@n-c", `pool: "@b"`)
	// The first is put together from its items, and the second is relayed.
	for path, selector := range map[string]string{configMaps: "of", nodes: "pool"} {
		for _, accept := range []string{"Accept: application/json", "Accept: " + protobuf} {
			want := w.admin.get(path+"?labelSelector="+selector+"%3D@a", accept).comparable()
			for _, ann := range []*actor{w.ann, w.ann.with(func(c *rest.Config) { c.DisableCompression = true })} {
				equal(t, path+" equals direct", ann.get(path, accept).comparable() == want, true)
			}
		}
		equal(t, "asked for gzip", w.ann.get(path, "Accept-Encoding: gzip").header.Get("Content-Encoding"), "gzip")
		equal(t, "not asked", w.ann.get(path, "Accept-Encoding: identity").header.Get("Content-Encoding"), "")
	}
}

func TestHeldListsAreLimited(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--max-list-bytes-per-user=150000")
	for _, namespace := range []string{"@a-1", "@a-2", "@b-1"} {
		w.apply(`{kind: ConfigMap, metadata: {namespace: "` + namespace + `", name: c}, data: {d: ` + strings.Repeat("x", 100_000) + `}}`)
	}
	ann := w.ann.via(proxy)
	ann.get(configMaps).fails(413, "in pages")
	ann.comesToSee(promise, configMaps+"?limit=1", "@a-1/c")
	w.ben.via(proxy).sees(configMaps, "@b-1/c")
}

func TestALongListIsStreamed(t *testing.T) {
	w := newWorld(t)
	// The list is too long to be held. Once broken is set, so is the API server's answer for its last namespace.
	var broken atomic.Bool
	proxy := w.replicaBehind(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if broken.Load() && r.URL.Path == w.real(namespaces+"/@a-3/configmaps") {
			http.Error(rw, "", http.StatusTooManyRequests)
		} else {
			next.ServeHTTP(rw, r)
		}
	}, "--max-list-bytes-per-user=9000000")
	w.namespace("@a-3", "@a")
	w.ann.awaitRight("list", "configmaps", "@a-3")
	ann := w.ann.via(proxy)
	add := func(namespace, name string, size int) {
		w.admin.do(http.MethodPost, namespaces+"/"+namespace+"/configmaps",
			fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"of":%q}},"data":{"d":%q}}`, name, namespace[:2], strings.Repeat("x", size))).succeeds()
	}
	const count = 33
	for i := range count {
		add(fmt.Sprint("@a-", 1+i%2), fmt.Sprintf("c%02d", i), 300_000)
	}
	add("@b-1", "hidden", 1)
	want := w.admin.get(configMaps + "?labelSelector=of%3D@a").comparable()
	for _, who := range []*actor{ann, w.ann, w.ann.http1()} {
		equal(t, "equals direct", who.get(configMaps).comparable() == want, true)
	}
	held := ann.get(configMaps, "Accept: "+protobuf)
	equal(t, "protobuf, which must be held", held.code, 413)
	contains(t, held.body, "in pages")
	equal(t, "objects over two pages", len(pages(configMaps, count-1, ann)), count)
	equal(t, "objects in kubectl's list", strings.Count(ann.kubectl("get configmaps -A -o name").succeeds(), "configmap/c"), count)
	// To sort, kubectl asks for a Table with whole objects.
	equal(t, "rows in its table", strings.Count(ann.kubectl("get configmaps -A --sort-by=.metadata.name").succeeds("DATA"), "@a-"), count)

	w.ann.get(configMaps+"?resourceVersion=999999999").fails(504, "Too large resource version")

	broken.Store(true)
	for _, who := range []*actor{ann, ann.http1()} {
		cut, err := who.open(t.Context(), http.MethodGet, configMaps, "")
		check(t, err)
		read, err := io.Copy(io.Discard, cut.Body)
		check(t, cut.Body.Close())
		equal(t, "it began, and then broke", read > 8<<20 && err != nil, true)
	}
	equal(t, "lists counted as refused", proxy.Metric(`tenantgate_requests_total{code="429"`), 2)
}
