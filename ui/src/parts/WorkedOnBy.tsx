/** The list is empty unless another agent than the card's own has worked on it. */
export const WorkedOnBy = ({ agents = [] }: { agents?: string[] }) =>
  agents.length > 0 && <small>Worked on by {agents.join(", then ")}</small>;
