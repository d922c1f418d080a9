"""What a store holds, in a form that compares equal across stores."""


def contents(project):
    return sorted(project.nodes(), key=lambda node: node.id), project.runs(), project.tags()
