package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"pier/internal/interrupt"
)

// A cluster is one namespace of an API server.
type cluster struct {
	config    *rest.Config
	client    *rest.RESTClient
	namespace string
	answered  atomic.Bool
}

// A kind is a collection of objects. deploy/kubernetes/rbac.yaml grants what pier does with each.
type kind struct{ group, name string }

func jobs() kind     { return kind{"/apis/batch/v1", "jobs"} }
func pods() kind     { return kind{"/api/v1", "pods"} }
func claims() kind   { return kind{"/api/v1", "persistentvolumeclaims"} }
func events() kind   { return kind{"/api/v1", "events"} }
func policies() kind { return kind{"/apis/networking.k8s.io/v1", "networkpolicies"} }

func (c *cluster) request(method string, k kind, path ...string) *rest.Request {
	return c.client.Verb(method).AbsPath(append([]string{k.group, "namespaces", c.namespace, k.name}, path...)...)
}

// quiet keeps client-go from logging to the terminal.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// outage is how long a request waits for an API server that has answered before.
const outage = time.Minute

// do repeats a request that got no answer, or that the server was too busy for. All of pier's can be made twice.
func (c *cluster) do(ctx context.Context, request *rest.Request) ([]byte, error) {
	for retry, first := newPoll(), true; ; first = false {
		result := request.Timeout(outage / 2).Do(quiet(ctx))
		body, _ := result.Raw()
		err := result.Error()
		status, refused := errors.AsType[*apierrors.StatusError](err)
		switch {
		case apierrors.IsUnauthorized(err) && first && c.config.ExecProvider != nil:
			continue // client-go has had the login program replace the token, but leaves the request to its caller
		case apierrors.IsTooManyRequests(err):
			c.answered.Store(true)
		case err == nil || refused && status.ErrStatus.Code < http.StatusInternalServerError:
			c.answered.Store(true)
			return body, c.explain(err)
		}
		if !c.answered.Load() || retry.elapsed() > outage || retry.wait(ctx) != nil {
			return nil, fmt.Errorf("the Kubernetes API at %s does not answer: %w", c.config.Host, err)
		}
	}
}

func (c *cluster) explain(err error) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s does not accept your login: %w", c.config.Host, err)
	case apierrors.IsForbidden(err) && !overQuota(err.Error()):
		return fmt.Errorf("%w; choose a namespace that has been set up with pier's deploy/kubernetes, in your context or PIER_KUBE_NAMESPACE", err)
	}
	return err
}

func decode[T any](body []byte, err error) (object T, _ error) {
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object, err
}

func get[T any](ctx context.Context, c *cluster, k kind, name string) (T, error) {
	return decode[T](c.do(ctx, c.request(http.MethodGet, k, name)))
}

// A selector is one of a list's parameters.
type selector struct{ parameter, value string }

func withLabel(name, value string) selector { return selector{"labelSelector", name + "=" + value} }

func list[T any](ctx context.Context, c *cluster, k kind, s selector) ([]T, error) {
	found, err := decode[struct{ Items []T }](c.do(ctx, c.request(http.MethodGet, k).Param(s.parameter, s.value)))
	return found.Items, err
}

// ensure creates an object, or returns the one that has its name.
func ensure[T any](ctx context.Context, c *cluster, k kind, name string, object T) (T, error) {
	for retry := newPoll(); ; {
		body, err := json.Marshal(object)
		if err == nil {
			body, err = c.do(ctx, c.request(http.MethodPost, k).Body(body))
		}
		// A conflict is with another's update of the quota.
		if apierrors.IsAlreadyExists(err) {
			if found, err := get[T](ctx, c, k, name); !apierrors.IsNotFound(err) {
				return found, err
			}
		} else if !apierrors.IsConflict(err) {
			return decode[T](body, err)
		}
		if retry.elapsed() > outage || retry.wait(ctx) != nil {
			return object, cmp.Or(ctx.Err(), err)
		}
	}
}

// remove deletes an object, and has the cluster delete what it owns. With a uid, it spares a successor.
func (c *cluster) remove(ctx context.Context, k kind, name, uid string) error {
	options := `{"propagationPolicy": "Background"}`
	if uid != "" {
		options = fmt.Sprintf(`{"propagationPolicy": "Background", "preconditions": {"uid": %q}}`, uid)
	}
	_, err := c.do(ctx, c.request(http.MethodDelete, k, name).Body([]byte(options)))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// A poll asks less often the longer it has waited, as a hundred runs may be waiting together.
type poll struct{ began time.Time }

func newPoll() poll { return poll{time.Now()} }

func (p poll) elapsed() time.Duration { return time.Since(p.began) }

func (p poll) wait(ctx context.Context) error {
	return interrupt.Sleep(ctx, min(250*time.Millisecond+p.elapsed()/10, 5*time.Second))
}
