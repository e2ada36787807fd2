package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bench/protocol"
)

// parents gives each Widget a ConfigMap, and counts it once the child is seen in the cache.
type parents struct {
	client.Client
	settled *protocol.Tally
	seen    sync.Map
}

func (p *parents) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var widget Widget
	if err := p.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	err := p.Get(ctx, request.NamespacedName, &corev1.ConfigMap{})
	if err == nil {
		if _, again := p.seen.LoadOrStore(request.NamespacedName, true); !again {
			p.settled.Add(0)
		}
	}
	if !apierrors.IsNotFound(err) {
		return ctrl.Result{}, err
	}
	child := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name},
		Data:       map[string]string{"size": strconv.FormatInt(widget.Spec.Size, 10)},
	}
	if err := ctrl.SetControllerReference(&widget, child, p.Scheme()); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, client.IgnoreAlreadyExists(p.Create(ctx, child))
}

// stopwatch notes how long after its change each Widget's reconcile began.
type stopwatch struct {
	client.Client
	unchanged, changed *protocol.Tally

	mu     sync.Mutex // guards delays
	delays []int64
}

func (s *stopwatch) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	now := time.Now().UnixMicro()
	var widget Widget
	if err := s.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, err
	}
	if widget.Spec.ChangedAt == 0 {
		s.unchanged.Add(0)
		return ctrl.Result{}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delays = append(s.delays, now-widget.Spec.ChangedAt)
	s.changed.Add(widget.Spec.ChangedAt)
	return ctrl.Result{}, nil
}

func (s *stopwatch) wait() protocol.Reply {
	reply := s.changed.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	reply["delays"] = s.delays
	return reply
}
