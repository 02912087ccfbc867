import tokenloom


class MyBeam(tokenloom.Search):
    width: int = 4

    @property
    def breadth(self):
        return self.width

    def run(self, root):
        live, ended = [root], []
        while live:
            yield live  # One shared pass. Now each branch is paused at a choice, or has ended.
            ended += [branch for branch in live if isinstance(branch.outcome, tokenloom.Result)]
            parents = [branch for branch in live if branch.outcome is None]
            moves = [(parent, choice) for parent in parents for choice in parent.choices(self.width)]
            moves.sort(key=lambda move: -(move[0].logprob + move[1].logprob))
            live = []
            for parent, choice in moves[: self.width - len(ended)]:
                live.append(child := parent.fork())
                child.push(choice.token)
            for parent in parents:
                parent.drop()
        return sorted(((branch, branch.logprob) for branch in ended), key=lambda each: -each[1])


@tokenloom.hookimpl
def tokenloom_searches():
    return {"my_beam": MyBeam}
