package e2e

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// load is three clients that read and write without a pause.
type load struct {
	served  atomic.Int64
	mayFail atomic.Bool
}

func startLoad(w *world, ann *actor) *load {
	l, stop := &load{}, atomic.Bool{}
	var clients sync.WaitGroup
	for i, client := range []*actor{ann, ann, ann.http1()} {
		w.apply(fmt.Sprintf(`{kind: Secret, metadata: {namespace: "@a-1", name: s%d}}`, i))
		clients.Go(func() {
			for !stop.Load() {
				// Go's client would send a GET again unasked, but not a PATCH.
				list, write := client.get(nodes), client.label(fmt.Sprint(namespaces, "/@a-1/secrets/s", i), "a: b")
				if list.names() == "@n-a" && write.code == 200 {
					l.served.Add(1)
				} else if !l.mayFail.Load() {
					w.Errorf("under load, a list got %s and a write %s", list.body, write.body)
				}
			}
		})
	}
	w.Cleanup(func() {
		stop.Store(true)
		clients.Wait()
	})
	return l
}

func (l *load) goesOn(t *testing.T) {
	t.Helper()
	before := l.served.Load()
	becomes(t, patience, "requests go on", func() bool { return l.served.Load() > before+20 }, true)
}

// This runs alone, since an edit of the admin role by another test would rightly refuse a resume.
func TestReplicasComeAndGo(t *testing.T) {
	w := shared.world(t)
	first, second, third := w.site.replica(t, "--shutdown-delay-duration=4s"), w.site.replica(t), w.site.replica(t)
	w.awaitResumable(second, third)
	w.configMap("@a-1/1", "@a-1/2", "@a-2/3")
	service := newFront(t, first)
	ann := w.ann.with(func(c *rest.Config) { c.Host = service.url })
	cache := follow(t.Context(), ann, schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, false, true)
	holds := func() int { return len(cache.holds(w)) }
	becomes(t, patience, "the informer", holds, 3)
	forwarded := got(ann.typed().CoreV1().Pods(w.real("@a-1")).Watch(t.Context(), metav1.ListOptions{}))
	requests := startLoad(w, ann)
	requests.goesOn(t)

	exited := make(chan int)
	go func() { exited <- first.Stop() }()
	// As Kubernetes does, take the replica out once it says that it is not ready.
	becomes(t, patience, "readiness", func() int { return readiness(first) }, 503)
	service.aim(second)
	equal(t, "the exit code", <-exited, 0)
	lacks(t, first.Log(), "closing streams that are still open")
	if event, open := <-forwarded.ResultChan(); open {
		t.Errorf("a forwarded watch ended with %+v, after which an informer would list again", event)
	}
	requests.goesOn(t)
	w.configMap("@a-2/4")
	becomes(t, patience, "the informer after the shutdown", holds, 4)

	token := ann.get(configMaps + "?limit=2").list().Continue
	requests.mayFail.Store(true)
	service.aim(third)
	second.Kill()
	w.configMap("@a-2/5")
	requests.goesOn(t)
	ann.sees(configMaps+"?continue="+token, "@a-2/3 @a-2/4")
	becomes(t, patience, "the informer after the kill", holds, 5)
	equal(t, "the informer's lists", cache.lists.Load(), 1)
}

func TestShutdownLetsAnExecFinish(t *testing.T) {
	w := newWorld(t)
	k, proxy := w.runWeb(), w.site.replica(t)
	check(t, os.WriteFile(k.dir+"/slow", []byte("echo started; sleep 2; echo finished"), 0o600))
	next := w.ann.via(proxy).start("-n @a-1 exec web -- sh slow")
	equal(t, "the first line", next(patience), "started")
	equal(t, "the exit code", proxy.Stop(), 0)
	equal(t, "the last line", next(promise), "finished")
}
