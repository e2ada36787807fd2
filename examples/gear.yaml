# A Widget, for widgets.py to work on.
apiVersion: example.com/v1
kind: Widget
metadata: {namespace: default, name: gear}
spec: {size: 3}
