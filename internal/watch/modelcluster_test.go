package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/upstream"
)

var kindsByResource = map[string]string{"pods": "Pod", "nodes": "Node", "namespaces": "Namespace", "clusterroles": "ClusterRole"}

// modelObject is one version of an object. Content is the version that wrote it, which a DELETED event keeps.
type modelObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Content           int `json:"content"`
}

func (o modelObject) key() string { return o.Namespace + "/" + o.Name }

// modelWrite has an object before and after a write. Either is nil if it did not exist.
type modelWrite struct {
	resource      string
	before, after *modelObject
}

// modelCluster is an API server in memory, as an http.RoundTripper. It has lists at any version, watches with
// selectors, and the SubjectAccessReviews of one user, who may read pods in some namespaces.
type modelCluster struct {
	mu     sync.Mutex
	random *rand.Rand
	// writes has the write of each resourceVersion. The first is empty, since no version is zero.
	writes []modelWrite
	// written closes at the next write, and hangUp when the open watches are to end.
	written, hangUp chan struct{}
	mayReadPodsIn   map[string]bool
}

func newModelCluster(seed uint64) *modelCluster {
	return &modelCluster{
		random:        rand.New(rand.NewPCG(seed, 1)),
		writes:        make([]modelWrite, 2),
		written:       make(chan struct{}),
		hangUp:        make(chan struct{}),
		mayReadPodsIn: map[string]bool{},
	}
}

// latest, at, write and closeWatches need the lock.
func (c *modelCluster) latest() int { return len(c.writes) - 1 }

func (c *modelCluster) at(resource string, version int) map[string]*modelObject {
	objects := map[string]*modelObject{}
	for _, write := range c.writes[:version+1] {
		switch {
		case write.resource != resource:
		case write.after != nil:
			objects[write.after.key()] = write.after
		default:
			delete(objects, write.before.key())
		}
	}
	return objects
}

// write creates or changes an object. With no labels, it deletes the object if that exists.
func (c *modelCluster) write(resource, namespace, name string, set labels.Set) {
	version := c.latest() + 1
	write := modelWrite{resource: resource, before: c.at(resource, c.latest())[namespace+"/"+name]}
	if set != nil {
		write.after = &modelObject{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kindsByResource[resource]},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: set, ResourceVersion: strconv.Itoa(version)},
			Content:    version,
		}
	} else if write.before == nil {
		return
	}
	c.writes = append(c.writes, write)
	close(c.written)
	c.written = make(chan struct{})
}

func (c *modelCluster) closeWatches() {
	close(c.hangUp)
	c.hangUp = make(chan struct{})
}

// delay is the time that a request takes to arrive, or its response to come back.
func (c *modelCluster) delay() {
	c.mu.Lock()
	delay := time.Duration(c.random.Int64N(int64(30 * time.Millisecond)))
	c.mu.Unlock()
	time.Sleep(delay)
}

// Create answers a SubjectAccessReview.
func (c *modelCluster) Create(
	_ context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions,
) (*authorizationv1.SubjectAccessReview, error) {
	c.delay()
	defer c.delay()
	c.mu.Lock()
	defer c.mu.Unlock()
	asked := review.Spec.ResourceAttributes
	review.Status.Allowed = asked.Resource == "pods" && c.mayReadPodsIn[asked.Namespace]
	return review, nil
}

// modelQuery is the collection and the selectors of a request.
type modelQuery struct {
	url.Values
	resource, namespace string
}

func (q modelQuery) selects(object *modelObject) bool {
	if object == nil || q.namespace != "" && object.Namespace != q.namespace {
		return false
	}
	byLabel, _ := labels.Parse(q.Get("labelSelector"))
	// Each object is in the phase Running, which stands for a field that only the API server knows.
	set := fields.Set{"metadata.name": object.Name, "metadata.namespace": object.Namespace, "status.phase": "Running"}
	return byLabel.Matches(labels.Set(object.Labels)) && fields.ParseSelectorOrDie(q.Get("fieldSelector")).Matches(set)
}

func (c *modelCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.delay()
	defer c.delay()
	c.mu.Lock()
	defer c.mu.Unlock()
	query := modelQuery{Values: r.URL.Query(), resource: path.Base(r.URL.Path)}
	if rest, namespaced := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/"); namespaced {
		query.namespace = path.Dir(rest)
	}
	granted := slices.ContainsFunc(r.Header.Values("Impersonate-Group"), func(group string) bool {
		return strings.HasPrefix(group, upstream.ReservedPrefix)
	})
	from, _ := strconv.Atoi(query.Get("resourceVersion"))

	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	switch {
	case !granted && !c.mayReadPodsIn[query.namespace]:
		recorder.WriteHeader(http.StatusForbidden)
	case query.Has("watch"):
		response := recorder.Result()
		response.Body = c.watch(r.Context(), query, from)
		return response, nil
	case query.Get("resourceVersionMatch") == string(metav1.ResourceVersionMatchExact):
		c.list(recorder, query, from)
	default:
		c.list(recorder, query, c.latest())
	}
	return recorder.Result(), nil
}

// list takes no notice of a limit, as the API server too may do.
func (c *modelCluster) list(w io.Writer, query modelQuery, version int) {
	items := slices.SortedFunc(maps.Values(c.at(query.resource, version)), func(a, b *modelObject) int {
		return strings.Compare(a.key(), b.key())
	})
	items = slices.DeleteFunc(append([]*modelObject{}, items...), func(item *modelObject) bool { return !query.selects(item) })
	encoded, _ := json.Marshal(items)
	const format = `{"kind":"%sList","apiVersion":"v1","metadata":{"resourceVersion":"%d"},"items":%s}`
	_, _ = fmt.Fprintf(w, format, kindsByResource[query.resource], version, encoded)
}

type modelEvent struct {
	Type   watch.EventType `json:"type"`
	Object modelObject     `json:"object"`
}

// watch streams the events after a version. It needs the lock.
func (c *modelCluster) watch(ctx context.Context, query modelQuery, version int) io.ReadCloser {
	reader, writer := io.Pipe()
	hangUp := c.hangUp
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	timeout := time.After(time.Duration(seconds) * time.Second)
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer writer.Close()
		for {
			c.mu.Lock()
			writes, written := c.writes[version+1:], c.written
			c.mu.Unlock()
			for _, write := range writes {
				version++
				if event, concerns := eventOf(write, query, version); concerns {
					c.delay()
					_ = json.NewEncoder(writer).Encode(event)
				}
			}
			select {
			case <-written:
			case <-timeout:
				return
			case <-hangUp:
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return reader
}

// eventOf returns what a write means to a watch. An object that leaves a watch is sent as it was before the write.
func eventOf(write modelWrite, query modelQuery, version int) (event modelEvent, concerns bool) {
	was, is := query.selects(write.before), query.selects(write.after)
	switch {
	case write.resource != query.resource || !was && !is:
		return event, false
	case !is:
		event = modelEvent{Type: watch.Deleted, Object: *write.before}
		event.Object.ResourceVersion = strconv.Itoa(version)
		return event, true
	case !was:
		return modelEvent{Type: watch.Added, Object: *write.after}, true
	}
	return modelEvent{Type: watch.Modified, Object: *write.after}, true
}
