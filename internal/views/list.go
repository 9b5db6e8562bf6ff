package views

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage"

	"github.com/tenantgate/tenantgate/internal/wire"
)

// streamPast is how much of a list is held back, so that an ordinary one fails with a Status and a slow client
// does not keep the API server waiting.
const streamPast = 8 << 20

func (rd *read) list(w http.ResponseWriter, r *http.Request) error {
	if answered, err := rd.relay(w, r); answered || err != nil {
		return err
	}
	items := rd.format.NewList()
	defer items.Close()
	var out *listBody
	s := rd.newScan(rd.View, 0, nil)
	s.visit = func(shape wire.Shape, item wire.Item) error {
		if err := items.Add(shape, item); err != nil || out != nil {
			return err
		}
		// A client that asked for a revision which has not come must get the Status that says so.
		if items.Held() <= streamPast || !items.Streamable(shape) || s.from.Revision < parseRevision(rd.options.ResourceVersion) {
			return rd.Spooled.Reach(int64(items.Held()))
		}
		defer rd.Spooled.Close()
		out = rd.startList(w, r, wire.JSON, unknownSize, s.warnings)
		return items.Stream(out, shape)
	}
	s.lend, s.limit = !rd.View.Across, min(max(0, rd.options.Limit), 1<<31)
	if err := rd.scanAsAsked(r.Context(), s); err != nil {
		return err
	}
	head := s.head
	if head.Continue = ""; s.more {
		s.last.Revision = s.from.Revision
		head.Continue = s.last.token(rd.listName())
	}
	body, err := items.Finish(head)
	if err != nil {
		return err
	}
	if out == nil {
		out = rd.startList(w, r, body.Encoding, body.Size(), s.warnings)
	}
	return out.finish(body.Send(out))
}

func (rd *read) listName() string {
	return rd.Caller.User.GetName() + "\x00" + rd.GroupResource().String()
}

// scanAsAsked runs a scan from the revision or page that the request asks for.
func (rd *read) scanAsAsked(ctx context.Context, s *scan) error {
	options := rd.options
	asked, err := rd.askedRevision()
	switch {
	case err != nil:
		return err
	case options.Continue != "" && asked != 0:
		return apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	case options.Continue != "":
		if s.from, err = parseToken(options.Continue, rd.listName()); err != nil {
			return err
		}
		return rd.scanPast(ctx, s)
	case asked != 0 && (options.ResourceVersionMatch == metav1.ResourceVersionMatchExact || options.ResourceVersionMatch == "" && s.limit > 0):
		s.from.Revision = asked
		return rd.scanPast(ctx, s)
	}
	// The latest revision serves "any" and "not older than" too. An older one might be from before
	// the view last changed, and a watch could not resume from it.
	if err := s.run(ctx); err != nil {
		return withoutToken(err)
	}
	if latest := s.from.Revision; latest != 0 && latest < asked {
		return storage.NewTooLargeResourceVersionError(uint64(asked), uint64(latest), 1)
	}
	rd.history.served(rd.Read, s.from.Revision, rd.began)
	return nil
}

// scanPast reads a revision that the client chose. A lent right does not reach back to before its grant.
func (rd *read) scanPast(ctx context.Context, s *scan) error {
	at := s.from.Revision
	if s.lend && at != 0 && uint64(at) < rd.Caller.GrantedSince(rd.GroupResource()) && !rd.history.mayResume(rd.Read, at) {
		return errViewChanged(nil)
	}
	return withoutToken(s.run(ctx))
}

// withoutToken drops the API server's offer to go on from an expired page, whose token is not ours.
func withoutToken(err error) error {
	if apierrors.IsResourceExpired(err) {
		return apierrors.NewResourceExpired("the resource version of this list is too old. Start the list again")
	}
	return err
}
