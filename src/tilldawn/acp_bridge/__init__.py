"""The process between a supervisor and a program that speaks the Agent Client Protocol.

It gives the program one prompt, and prints what happens as lines of JSON, each with a `type`:

    session   the session is open          message   what the agent said
    tool      a tool call began            output    a tool call ended
    progress  other signs of work          usage     one model request
    cost      the program's own figure     retry     an API error, after which the program goes on
    result    how the turn ended
"""
