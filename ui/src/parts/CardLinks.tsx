import { cardLink } from "../lib/route";

const MOST_LINKS = 12;

export const CardLink = ({ id }: { id: number }) => <a href={cardLink(id)}>#{id}</a>;

export function CardLinks({ ids }: { ids: number[] }) {
  return (
    <span className="links">
      {ids.slice(0, MOST_LINKS).map((id) => (
        <CardLink key={id} id={id} />
      ))}
      {ids.length > MOST_LINKS && `and ${ids.length - MOST_LINKS} more`}
    </span>
  );
}
